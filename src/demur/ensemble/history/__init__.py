"""The history of each value of a category or code: an expert, and features for the trees."""
