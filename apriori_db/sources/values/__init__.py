"""Turning a source's columns of dates and of money into numbers.

What one value means can depend on all the others, so a column is read twice: `learn` sees every
batch, and only then does `convert`. Either may be called from several threads, in any order.
"""
