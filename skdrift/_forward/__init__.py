"""Forward folds, and a model's passage through one: for backtests and for stacks."""
