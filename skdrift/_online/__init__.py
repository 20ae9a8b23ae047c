"""What changes with time, and how sure we are of it. NumPy only.

``structural`` is the time-series model, and ``level`` fits it beside a table's
features. ``seasons`` finds what repeats. ``filters`` follows new labels by ``kalman``
updates, and ``calibration`` sizes the error bars.
All of them judge a label by its ``likelihood``, and set ``outliers`` aside.
"""
