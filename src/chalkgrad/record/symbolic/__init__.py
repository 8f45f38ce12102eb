"""The chain rule in symbols, from the nodes of a graph to a formula.

Read the files in this order:

    axes.py           which axes have the same length, so that a count can be called N
    algebra.py        expressions as sums of products, in which terms add up and factors cancel
    reading.py        from nodes to expressions
    calculus.py       the engine's own rules, run on an expression for a gradient
    simplifying.py    the search for a short form
    writing.py        from an expression to a formula
    cross_entropy.py  where a gradient comes down to p - y
"""
