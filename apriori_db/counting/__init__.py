"""Counting supports with generated GROUP BY self-joins, and the engines that run them."""
