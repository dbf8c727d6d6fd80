"""`demur simulate`: one subcommand for each generated scenario or stream."""

from cyclopts import App

from demur.cli import simulate_abstention, simulate_drift

app = App(name="simulate", help="Run the papers' learners on generated streams.")
simulate_abstention.register(app)
simulate_drift.register(app)
