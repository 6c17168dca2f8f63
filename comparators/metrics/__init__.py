"""What Greenroom measures. Gates, reports and the manual all draw on `catalogue`, where each metric is declared once.

`profile` groups the metrics of behaviour into areas, and holds them to the bars of the readiness list.
"""
