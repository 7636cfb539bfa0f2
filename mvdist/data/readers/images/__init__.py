"""A folder of image files as a view."""
