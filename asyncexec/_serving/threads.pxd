from .call_pool cimport pool_of
from .calls cimport Call, check_plain_function, group_for_call, opened
from .kinds cimport signature_of
