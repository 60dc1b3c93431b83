from louver.cli import main

main(prog_name="louver")
