"""What train, eval, export, check, doctor and the playground run."""
