"""Text analysis: normalization, tokenization, stemming, term counting and weighting."""
