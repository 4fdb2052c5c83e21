from dagrig.cli.main import main

raise SystemExit(main())
