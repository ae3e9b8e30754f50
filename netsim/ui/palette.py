"""Okabe and Ito's colours, which the colour-blind can tell apart."""

COLOURS = ["#0072B2", "#E69F00", "#D55E00", "#009E73", "#CC79A7", "#56B4E9", "#777777"]
