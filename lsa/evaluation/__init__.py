"""Query files, relevance judgements (qrels) and ranking measures."""
