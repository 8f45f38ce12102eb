"""The Python side of the playground, whose page is in docs/playground.

A program runs once, as written, while observer.py and lookout.py watch it. From then on the source
is left alone: sliders and steps recompute the graphs of that run (graph.py, playback.py).
prediction.py finds what the network has learned, and session.py answers the page's requests.
"""
