from doomfast.cli.main import main

raise SystemExit(main())
