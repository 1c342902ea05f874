from tilestep.cli import main

main()
