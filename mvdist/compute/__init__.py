"""The arithmetic on blocks of rows: cross-products, kernel values and nearest neighbours."""
