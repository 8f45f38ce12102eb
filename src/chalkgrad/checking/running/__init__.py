"""Running a whole program, and finding each model that it trains.

environment.py  what the program finds around it
reporting.py    makes its code report each pass of a loop, and each statement
script.py       hears those reports, and finds the loops that train
body.py         runs one pass of a loop again
loops.py        that pass as a claim to be judged
once.py         the claim of a script that has no training loop
watching.py     what is seen of a model's real run
measuring.py    the losses that code beside a step applies
checked.py      the parts of the program that a verdict rests on
coverage.py     the parts that it leaves out
no_verdict.py   what to say if no step could be checked
flow.py         how values flow between variables, by the syntax tree
"""
