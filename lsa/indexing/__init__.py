"""Index construction: update planning, ingestion, postings and the latent model."""
