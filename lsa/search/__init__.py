"""Query scoring, top-k selection, filters, snippets and nearest neighbours."""
