"""Routes for views whose covariance matrix would not fit, or would outweigh their rows."""
