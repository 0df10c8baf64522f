"""Entry point of the Blender extension. pytest imports this file too, so bpy is imported lazily."""


def register() -> None:
    from .vidseg_addon import registration

    registration.register_all()


def unregister() -> None:
    from .vidseg_addon import registration

    registration.unregister_all()
