"""Small files in other tools' formats."""

CHROMHMM = "\n".join(
    line.replace(" ", "\t")
    for line in [
        "2 2 E -1.5E3 200",
        "probinit 1 0.25",
        "probinit 2 0.75",
        "transitionprobs 1 1 0.9",
        "transitionprobs 1 2 0.1",
        "transitionprobs 2 1 1.0",
        "transitionprobs 2 2 0.0",
        *(
            f"emissionprobs {state} {mark} {name} {value} {p}"
            for state, mark, name, pair in [
                (1, 0, "k4", ("0.8", "0.2")),
                (1, 1, "k27", ("0.5", "0.5")),
                (2, 0, "k4", ("0.9999", "1.0E-4")),
                (2, 1, "k27", ("0.4", "0.6")),
            ]
            for value, p in enumerate(pair)
        ),
    ]
)
TRA = "# Transitions (DTMC)\n3 5\n0 1 1/3 toss\n0 2 2/3 toss\n1 0 1/2\n1 2 1/2\n2 2 1\n"
LAB = '# Labels\n0="init" 1="deadlock" 2="won" 3="end"\n0: 0\n2: 2 3\n'
