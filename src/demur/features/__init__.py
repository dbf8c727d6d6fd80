"""From the cells of a table to the numbers and tokens that learners take."""
