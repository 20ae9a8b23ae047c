"""scikit-learn estimators for tables that drift over time."""
