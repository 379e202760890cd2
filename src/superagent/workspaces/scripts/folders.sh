mkdir -p repo home
