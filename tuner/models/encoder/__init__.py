"""Text encoders that run here: as a source of embeddings, and with a head as a model that picks labels."""
