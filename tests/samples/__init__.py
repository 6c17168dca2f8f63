"""Made-up contracts, traffic, files and results, which several folders of tests share."""
