"""Image networks: stages of convolution filters, histograms of their signs, and a linear SVM."""
