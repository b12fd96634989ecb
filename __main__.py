from doo.cli.main import main

main()
