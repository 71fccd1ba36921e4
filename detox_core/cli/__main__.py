from detox_core.cli import main

main()
