from equinet.cli.process import run_cli

run_cli()
