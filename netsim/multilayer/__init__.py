"""Dynamic multilayer graphs: models, estimators and edge privacy. Arrays in, arrays out."""
