"""`demur simulate`: one subcommand for each generated scenario or stream."""

from cyclopts import App

from demur.cli.simulate import abstention, drift

app = App(name="simulate", help="Run the papers' learners on generated streams.")
abstention.register(app)
drift.register(app)
