"""An adapter from each format's library to a `Table`. Add a new one in `by_suffix`."""
