"""Section V-B of Hayashi's em paper: Algorithm 9 on a three-letter source, with its Figures 3 and 4.

Writes ``rate_distortion_paper.png`` to the current folder.
"""

import numpy as np
from matplotlib.figure import Figure

from hmmident import em

source = [0.5, 0.3, 0.2]
distortion = [[0, 1, 2], [1, 2, 0], [3, 0, 1]]

# The paper's value is for a distortion equal to 1.5. A constant output already keeps it below that.
print("At most 1.5:", em.rate_distortion(source, distortion, 1.5), sep="\n")
run = em.rate_distortion(source, distortion, 1.5, equality=True, method="em")
print("\nEqual to 1.5:", run, sep="\n")
print("Channel, transposed as in the paper:", run.channel.T.round(6), sep="\n")
print("Output law:", run.output.round(6), "tau:", round(-run.multiplier, 6))

minimum = em.rate_distortion(source, distortion, 1.5, equality=True, gap=1e-12).lower
steps = np.arange(1, 101)
errors = run.history[: len(steps)] - minimum
bounds = np.array([em.error_bounds.sublinear_bound(step, np.log(3)) for step in steps])
assert round(run.rate, 6) == 0.100039
assert (errors <= bounds).all()

figure = Figure(figsize=(9, 3.6), layout="constrained")
left, right = figure.subplots(1, 2)
left.semilogy(steps + 1, bounds, ".", color="tab:blue", label="bound (142)")
left.semilogy(steps + 1, errors, ".", color="tab:red", label="Algorithm 9")
left.set(title="Figure 3: error of the mutual information", xlabel="iteration t", ylabel="nats")
left.legend()
right.plot(steps + 1, -run.multiplier_history[: len(steps)], ".", color="tab:green")
right.set(title="Figure 4: the multiplier", xlabel="iteration t", ylabel=r"$\tau$")
figure.savefig("rate_distortion_paper.png", dpi=120)
