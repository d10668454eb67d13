from gustfront.cli.main import main

main()
