"""What a user takes away: a saved model, a torch.export program and a per-image table."""
