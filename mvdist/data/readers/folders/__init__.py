"""Which files of a folder or glob hold rows, and what their names say about them."""
