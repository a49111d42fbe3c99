"""The files of the BOP benchmark: datasets and results. They hold millimetres, which become metres here."""
