"""What every fine-tuning task shares: an encoder, a head on it, and packed examples."""
