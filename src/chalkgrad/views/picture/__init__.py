"""The backward pass as a Graphviz picture.

draw.py hands its options to planning.py, which tries plans until one fits a slide. For each plan,
diagram.py groups the record's boxes into cards, labels.py writes their text with markup.py,
layout.py makes the Graphviz graph, and render.py runs Graphviz. circuit.py is another layout of
the same diagram. network.py, the diagram of neurons, uses only markup.py and render.py.
"""
