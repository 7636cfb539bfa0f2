"""Steps of a fit that several families of methods share."""
