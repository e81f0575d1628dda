"""Any regressor or booster as the location of a family, trained on intervals."""
