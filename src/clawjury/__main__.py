from clawjury.cli import main

main()
