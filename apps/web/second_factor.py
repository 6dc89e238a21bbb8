from apps.api.middleware import Handler


def require_second_factor(get_response: Handler) -> Handler:
    return get_response
