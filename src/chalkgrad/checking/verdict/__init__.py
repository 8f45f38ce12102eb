"""Whether a claim is right, wrong or unknown.

Start with decision.py, whose function `decide` is the whole rule.

    training.py     whether a loop is to be judged at all
    losses.py       the losses that a claim may be about
    optimisers.py   the gradient inside an update, and guards.py the guards inside a gradient
    fit.py          how well a claim follows one loss, and choice.py which loss it is about
    truth.py        the true gradients at one point, and trials.py the comparison at several
    symmetry.py     the proof that a step is no gradient, and methods.py when that may be meant
    evidence.py     all that was measured, with the proofs of "wrong"
    doubts.py       the reasons for "unknown"
    summary.py      the verdict in words
"""
