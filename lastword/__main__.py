from lastword.cli.main import main

main()
