"""`demur simulate`: one subcommand for each generated scenario or stream."""

from cyclopts import App

app = App(name="simulate", help="Run the papers' learners on generated streams.")
