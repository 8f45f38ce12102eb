"""Running a whole program, and finding each model that it trains.

The run:

    environment.py  what the program finds around it
    shell.py        the magics of a notebook
    reporting.py    makes its code report each pass of a loop, and each statement
    script.py       hears those reports, and finds the loops that train
    watching.py     what is seen of a model's real run

The claims that come of it:

    body.py         runs one pass of a loop again
    loops.py        that pass as a claim to be judged
    measuring.py    the losses that code beside a step applies
    once.py         the claim of a script that has no training loop

What the verdicts cover:

    checked.py      the parts of the program that they rest on
    coverage.py     the parts that they leave out
    counts.py       the settings that move on with the training
    flow.py         how values flow between variables, by the syntax tree
    no_verdict.py   what to say if no step could be checked
"""
