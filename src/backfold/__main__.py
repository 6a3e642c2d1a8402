from backfold.cli import main

main(prog_name="backfold")
