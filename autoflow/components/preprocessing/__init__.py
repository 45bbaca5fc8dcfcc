"""Steps that route, impute, scale and reduce columns, and that transform the target."""
