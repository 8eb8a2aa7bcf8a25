"""Reading data in the forms in which users have it."""
